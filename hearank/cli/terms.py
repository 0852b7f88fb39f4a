"""What the abbreviations in tables mean, for the reader who meets one there first."""

import re

# For each, a pattern for the headings and text in which it appears, and its line below the table.
_TERMS = {
    "held-out": "Held-out dates: the newest ones, which are kept out of training to test the model.",
    "recipe in service": "Recipe in service: the ranker and settings of the model in use, trained again.",
    "auc": "AUC (area under the ROC curve): the chance that a host that failed outranks one that did not. "
    "0.5 is a coin toss.",
    r"ndcg@\d+": "NDCG@k (normalised discounted cumulative gain): how well the first k places hold hosts that failed, "
    "from 0 to 1.",
    r"hit@\d+": "hit@k%: the share of failing hosts that were in the top k% of the list.",
    "brier": "Brier: the mean squared error of the probabilities. Lower is better.",
    "f1": "F1: from 0 to 1, and high only if most alarms are true and most failures get one.",
    "tau": "Tau (Kendall's): how well a reading foretells the same host's reading 3 hours later, from -1 to 1.",
    "snr": "SNR (signal-to-noise ratio): how steady a reading is, in decibels.",
    "kl": "KL (Kullback-Leibler distance): how much readings before a failure differ from the rest. 0 is not at all.",
    "mttf": "MTTF (mean time to failure): how long the job runs, on average, until one of its hosts fails.",
    "mtbf": "MTBF: mean time between failures.",
    "mttr": "MTTR: mean time to repair.",
    "ettr": "ETTR (effective training time ratio): the share of a job's time that goes into work that is kept.",
    "tor": "TOR (training overhead ratio): the share of a job's time that is useful, with slow running counted in "
    "part. Higher is better.",
    "cett": "CETT (cluster effective training time): the share of all GPU time, spares included, that is useful.",
    "goodput": "Goodput: how many GPUs' worth of useful work gets done.",
}


def glosses(*texts: str) -> list[str]:
    """A line for each term that these headings or sentences use."""
    shown = " ".join(texts).replace("_", " ").lower()
    return [line for term, line in _TERMS.items() if re.search(rf"\b{term}\b", shown)]
