import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from cxrprep.train.baselines.heads import Logistic, Neighbours, Sample, Svm
from cxrprep.train.baselines.searched import SearchSettings, SelectAndVote
from cxrprep.train.dssae.validation import inner_folds


def make_sample(classes, columns=6, folds=False):
    rng, labels = np.random.default_rng(0), np.arange(90) % classes
    values = (rng.normal(size=(90, columns)) + 3 * np.eye(columns)[labels]).astype(np.float32)
    inner = inner_folds(labels, np.arange(90), 0) if folds else []
    return Sample(values=values, labels=labels, folds=inner, rng=rng)


def answers(head, sample):
    head.fit(sample)
    return head(torch.from_numpy(sample.values + 0.3)).numpy()


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("head", "theirs"), [(Logistic, LogisticRegression(C=0.01)), (Neighbours, KNeighborsClassifier())]
)
def test_probabilities_are_scikit_learns(head, theirs, classes):
    sample = make_sample(classes)

    expected = theirs.fit(sample.values, sample.labels).predict_proba(sample.values + 0.3)

    assert_allclose(answers(head(), sample), expected, atol=1e-5)


def test_the_svm_has_scikit_learns_decision_function():
    sample = make_sample(2)

    expected = SVC(gamma="auto").fit(sample.values, sample.labels).decision_function(sample.values + 0.3)

    assert_allclose(answers(Svm(), sample)[:, 1], expit(expected), atol=1e-5)


def test_whales_keep_the_columns_that_matter_and_drop_much_of_the_noise():
    head = SelectAndVote(SearchSettings(epochs=30, population=10))

    head.fit(make_sample(3, columns=40, folds=True))

    assert len({0, 1, 2} & set(head.chosen.tolist())) >= 2
    assert len(head.chosen) < 30
