"""These helpers give the tokens and the words of plain texts and of raw messages."""

import numpy as np

from streamclf.features.text.scanner import TEXT_SPAN, UNMASKED
from streamclf.features.text.tokeniser import split_spans, token_names, tokenise
from streamclf.mail.parsing import read_all
from streamclf.records.batch import as_bytes


def spans_of(texts, mail=False):
    """Give the text and the spans of one row for each string."""
    texts = [text if isinstance(text, bytes) else text.encode() for text in texts]
    spans, lengths = np.zeros(len(texts), TEXT_SPAN), np.array([len(text) for text in texts], int)
    spans["end"] = lengths.cumsum()
    spans["begin"], spans["row"] = spans["end"] - lengths, range(len(texts))
    text = as_bytes(b"".join(texts))
    return split_spans(text, spans, {0: read_all}) if mail else (text, spans)


def tokens_of(text, style=UNMASKED, mail=False):
    return tokenise(*spans_of([text], mail), 1, style)[1].tolist()


def words_of(text, style=UNMASKED, mail=False):
    """Give the name of each token, in order."""
    names = token_names(*spans_of([text], mail), style)
    return [names[token] for token in tokens_of(text, style, mail)]
