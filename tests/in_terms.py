"""What `Evidence` computes on its own axes, carried back to the sources' terms."""

import numpy as np


def refitted(evidence, mean):
    return evidence.to_terms @ evidence.refitted(mean)


def reported_covariance(evidence, y, theta=None):
    to_terms = evidence.to_terms[np.ix_(evidence.reported, evidence.reported)]
    return to_terms @ evidence.covariance(evidence.completed(y) if theta is None else theta, y) @ to_terms.T
