"""Each test here does muster one harm, and ends with the checker's verdict. `make faults` repeats them."""

from e2e.harness.drill import drill as drill
