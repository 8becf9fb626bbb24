import unittest

from money import format_cents, parse_cents


class Money(unittest.TestCase):
    def test_cents_have_two_digits(self):
        self.assertEqual(format_cents(1205), "12.05")

    def test_amounts_become_cents(self):
        self.assertEqual([parse_cents(text) for text in ("12.5", "12.50", "12")], [1250, 1250, 1200])

    def test_other_text_is_refused(self):
        for text in ("abc", "1.234"):
            self.assertRaises(ValueError, parse_cents, text)
