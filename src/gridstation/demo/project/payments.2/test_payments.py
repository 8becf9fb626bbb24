import unittest

from payments import payments


class Payments(unittest.TestCase):
    def test_debtors_pay_the_creditor(self):
        self.assertEqual(payments({"Ada": 5, "Ben": -2, "Cy": -3}), [("Ben", "Ada", 2), ("Cy", "Ada", 3)])

    def test_nobody_pays_nothing(self):
        self.assertEqual(payments({"Ada": 2, "Ben": 3, "Cy": -2, "Di": -3}), [("Cy", "Ada", 2), ("Di", "Ben", 3)])
