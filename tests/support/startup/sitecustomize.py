"""Python runs this as it starts, in each process that a test starts."""

from tests.support.clock import follow_clock

follow_clock()
