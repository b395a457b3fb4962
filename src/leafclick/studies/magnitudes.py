"""Numbers as a study's answer writes them."""

LARGE = {"trillion": 1e12, "billion": 1e9, "million": 1e6}


def roughly(number: float) -> str:
    """Two digits, or one for a number so large that only its order of magnitude means anything.

    >>> roughly(563_412), roughly(21_544_346_900)
    ('560,000', '20 billion')
    """
    for word, size in LARGE.items():
        if number >= size:
            return f"{float(f'{number / size:.1g}'):,.0f} {word}"
    return f"{float(f'{number:.2g}'):,.15g}"
