"""The codes of a reshape, applied to sizes that are known only when the model runs."""

from collections.abc import Callable, Sequence

Size = int | str  # a number, or whatever stands for one in the code that is being written
Calculate = Callable[[str, Size, Size], Size]  # "Mul" or "Div"


def _split(whole: Size, first: int, second: int, calculate: Calculate) -> list[Size]:
    pairs = (first, second), (second, first)
    return [calculate("Div", whole, other) if each == -1 else each for each, other in pairs]


def by_classic_codes(given: Sequence[Size], shape: Sequence[int], reverse: bool, calculate: Calculate) -> list[Size]:
    order = -1 if reverse else 1
    source, codes = iter(given[::order]), iter(shape[::order])
    sizes: list[Size] = []
    for code in codes:
        if code == -2:
            sizes += source
            continue
        whole = next(source, 1)
        if code == -3:
            sizes.append(calculate("Mul", whole, next(source)))
        else:
            sizes += _split(whole, next(codes), next(codes), calculate) if code == -4 else [code or whole]
    return sizes[::order]


def by_numpy_codes(given: Sequence[Size], shape: Sequence[int], reverse: bool, calculate: Calculate) -> list[Size]:
    order = -1 if reverse else 1
    source, codes = iter(given[::order]), iter(shape[::order])
    sizes: list[Size] = []
    for code in codes:
        whole = next(source, None)
        if code >= -1:
            sizes.append(code)
        elif whole is not None and code == -6:
            sizes += _split(whole, next(codes), next(codes), calculate)
        elif whole is not None and code != -3:
            sizes += (
                [whole, *source] if code == -4 else [calculate("Mul", whole, next(source)) if code == -5 else whole]
            )
    return sizes[::order]
