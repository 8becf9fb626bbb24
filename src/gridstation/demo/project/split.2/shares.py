def split(cents, people):
    share, remainder = divmod(cents, people)
    return [share + (person < remainder) for person in range(people)]
