def payments(balances):
    left, made = dict(balances), []
    for payer in (name for name in balances if balances[name] < 0):
        for payee in (name for name in balances if balances[name] > 0):
            cents = min(-left[payer], left[payee])
            left[payer], left[payee] = left[payer] + cents, left[payee] - cents
            made.append((payer, payee, cents))
    return made
