"""Reading the page without a browser."""

import base64
import gzip
import json
import re


def words(page):
    return " ".join(re.sub(r"<(script|style).*?</\1>|<[^>]*>", " ", page, flags=re.DOTALL).split())


def data_of(page):
    return json.loads(gzip.decompress(base64.b64decode(re.search('id="data"[^>]*>(.*?)</script>', page)[1])))


def rows_of(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def millionths(probability):
    """As the page's data has a risk."""
    return probability and max(1, round(probability * 1e6))
