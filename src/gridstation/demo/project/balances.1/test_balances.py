import unittest

from balances import balances


class Balances(unittest.TestCase):
    def test_they_add_up_to_zero(self):
        self.assertEqual(balances({"Ada": 100, "Ben": 0, "Cy": 0}), {"Ada": 66, "Ben": -33, "Cy": -33})
