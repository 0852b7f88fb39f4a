"""Getting past a stretch of time that a server cannot read, where each try may take minutes."""

from bisect import bisect_left
from collections.abc import Callable


def first_readable(is_readable: Callable[[int], bool], count: int) -> int:
    """The first of `count` pieces after a run of unreadable ones that begins with piece 0, or else `count`.

    It strides ahead until one is readable and then halves its way back, so a long run takes few tries.
    """
    unreadable, ahead = 0, 1
    while ahead < count and not is_readable(ahead):
        unreadable, ahead = ahead, 2 * ahead
    return bisect_left(range(count), True, unreadable + 1, min(ahead, count), key=is_readable)
