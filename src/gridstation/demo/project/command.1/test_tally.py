import unittest

from tally import settle


class Tally(unittest.TestCase):
    def test_it_says_who_pays_whom(self):
        self.assertEqual(settle(["Ada=90", "Ben=10"]), ["Ben pays Ada 40.00"])
