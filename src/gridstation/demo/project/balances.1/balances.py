from shares import split


def balances(paid):
    shares = split(sum(paid.values()), len(paid))
    return {name: cents - share for (name, cents), share in zip(paid.items(), shares, strict=True)}
