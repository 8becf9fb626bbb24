import sys

from balances import balances
from money import format_cents, parse_cents
from payments import payments


def settle(arguments):
    paid = {name: parse_cents(amount) for name, amount in (argument.split("=") for argument in arguments)}
    return [f"{payer} pays {payee} {format_cents(cents)}" for payer, payee, cents in payments(balances(paid))]


if __name__ == "__main__":
    print("\n".join(settle(sys.argv[1:])))
