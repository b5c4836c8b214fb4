"""Random choices that read well."""

import random


class Dice(random.Random):
    def chance(self, probability):
        return self.random() < probability

    def one(self, *options):
        return self.choice(options)

    def some(self, options, most, fewest=1):
        """Distinct options, in a random order."""
        return self.sample(list(options), self.randint(fewest, min(most, len(options))))

    def several(self, make, most, fewest=1):
        return [make() for _ in range(self.randint(fewest, most))]

    def maybe(self, probability, make):
        return make() if self.chance(probability) else None
