import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from cxrprep.train.baselines.classifiers import Logistic, Neighbours, Svm, TrainingSet
from cxrprep.train.baselines.swarm_classifiers import SelectAndVote, SwarmSettings
from cxrprep.train.fitting.validation import inner_folds


def make_sample(classes, columns=6, folds=False):
    rng, labels = np.random.default_rng(0), np.arange(90) % classes
    values = (rng.normal(size=(90, columns)) + 3 * np.eye(columns)[labels]).astype(np.float32)
    inner = inner_folds(labels, np.arange(90), 0) if folds else []
    return TrainingSet(values=values, labels=labels, folds=inner, rng=rng)


def answers(head, training):
    head.fit(training)
    return head(torch.from_numpy(training.values + 0.3)).numpy()


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("head", "theirs"), [(Logistic, LogisticRegression(C=0.01)), (Neighbours, KNeighborsClassifier())]
)
def test_probabilities_are_scikit_learns(head, theirs, classes):
    training = make_sample(classes)

    expected = theirs.fit(training.values, training.labels).predict_proba(training.values + 0.3)

    assert_allclose(answers(head(), training), expected, atol=1e-5)


def test_the_svm_has_scikit_learns_decision_function():
    training = make_sample(2)

    expected = (
        SVC(gamma="auto").fit(training.values, training.labels).decision_function(training.values + 0.3)
    )

    assert_allclose(answers(Svm(), training)[:, 1], expit(expected), atol=1e-5)


def test_whales_keep_the_columns_that_matter_and_drop_much_of_the_noise():
    head = SelectAndVote(SwarmSettings(epochs=30, population=10))

    head.fit(make_sample(3, columns=40, folds=True))

    assert len({0, 1, 2} & set(head.chosen.tolist())) >= 2
    assert len(head.chosen) < 30
