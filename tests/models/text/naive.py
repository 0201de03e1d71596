"""The text model's members, slowly and with dictionaries, for texts with no headers."""

import math
from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np


def softmax(scores):
    shares = np.exp(scores - scores.max())
    return shares / shares.sum()


class Members:
    def __init__(self, classes):
        self.count, self.hard, self.weight = (
            defaultdict(lambda: np.zeros(classes)) for _ in range(3)
        )
        self.examples, self.bias = np.zeros(classes), np.zeros(classes)
        self.squares, self.last, self.window = Counter(), {}, []
        self.label, self.streak = None, 0.0

    def features(self, words):
        pairs = pairwise(word for word in words if word in self.last)
        return list(dict.fromkeys([*words, *pairs]))

    def rarity(self, feature):
        return 1 / max(self.count[feature].sum(), 1)

    def scores(self, text):
        """Give each member's scores, as [class, member]."""
        known = [feature for feature in self.features(text.split()) if feature in self.last]
        scores = np.zeros((len(self.examples), 8))
        scores[:, 0], scores[:, 3] = np.log(self.examples + 1), self.bias
        if not known:
            return scores
        words = [feature for feature in known if isinstance(feature, str)]
        counts = [self.count[feature] for feature in self.last if isinstance(feature, str)]
        totals = sum(counts) + 0.03 * (len(counts) + 1) + 0.01 * np.sum(counts)
        rates = [1 + self.count[word] / (0.03 + 0.01 * self.count[word].sum()) for word in words]
        scores[:, 1] = np.log(rates / totals).sum(axis=0) / math.sqrt(len(words) + 4)
        totals = sum(self.hard.values()) + 0.03 * len(self.last)
        rates = [1 + self.hard[feature] / 0.03 for feature in known]
        scores[:, 2] = np.log(rates / totals).sum(axis=0) / math.sqrt(len(known) + 4)
        scores[:, 3] += sum(map(self.weight.get, known)) / math.sqrt(len(known) + 4)
        votes = Counter()
        for feature in known:
            votes[self.last[feature]] += self.rarity(feature)
        [(best, most)] = votes.most_common(1)
        label, mass, doubt = self.window[best]
        similarity = min(most / math.sqrt((votes.total() + 0.5) * (mass + 0.5)), 1)
        scores[label, 6:] = 4 * similarity, 8 * (1 + 2 * doubt) * max(similarity - 0.4, 0) / 0.6
        return scores

    def learn(self, text, label, probability):
        """`probability` is what the stacker gave the label."""
        scores, features = self.scores(text), self.features(text.split())
        truth = np.arange(len(self.examples)) == label
        scores[(self.examples == 0) & ~truth] = -np.inf
        if not self.examples[label]:
            self.streak = math.inf
        elif label == self.label:
            self.streak += math.log(self.examples.sum() / self.examples[label])
        else:
            self.streak = 0.0
        hard = 1 - softmax(0.55 * (scores[:, 2] - 2 * truth))[label]
        errors = (truth - softmax(1.5 * scores[:, 3])) * (self.streak < 9)
        amount = 1.0
        if self.examples[label] >= 20 and self.streak < math.inf:
            amount = probability / (probability + 0.02 / (len(truth) - 1))
            amount = max(amount, min(300 / (len(self.window) + 1), 1) ** 2, 0.03)
        scale, error = amount / math.sqrt(len(features) + 4), errors[label]
        for feature in features:
            self.count[feature][label] += 1
            self.hard[feature][label] += amount * hard if self.streak < math.inf else 0.5
            self.last[feature], weight = len(self.window), self.weight[feature]
            if error > 0.05:
                squares = self.squares[feature] * (1 - 0.01 * error) + (scale * error) ** 2
                self.squares[feature] = squares
                step = 0.45 * scale / math.sqrt(squares + 2e-3)
                weight += step * errors * (self.count[feature] > 0)
        self.window.append((label, sum(map(self.rarity, features)), 1 - amount))
        self.bias += 0.1 * amount * errors
        self.examples[label] += 1
        self.label = label
