"""The default on rows in memory that count as many. tests/graph/test_dask.py has Dask arrays."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_digits, make_blobs, make_moons
from sklearn.frozen import FrozenEstimator

import manifoldgraphs as mg
from benchmarks.generated import documents
from benchmarks.protocol import draw_labels, error


def blobs():
    X, y = make_blobs(1500, 6, centers=5, cluster_std=2.5, random_state=0)
    return X, y, draw_labels(y, 5, 0)


@pytest.mark.slow
@pytest.mark.xfail(
    strict=True,
    raises=AssertionError,
    reason="A sample loses the paths through the other rows, which matters when it is this small.",
)
@pytest.mark.parametrize(
    ("X", "y"), [load_digits(return_X_y=True), make_moons(2000, noise=0.08, random_state=0)]
)
def test_700_rows_are_about_as_right_as_a_fit_on_all(X, y, monkeypatch):
    draws = [draw_labels(y, 5, seed) for seed in range(4)]

    def mean_error():
        fits = (mg.GraphClassifier().fit(X, given) for given in draws)
        return np.mean([error(m.transduction_, y, g) for m, g in zip(fits, draws, strict=True)])

    whole_error = mean_error()
    monkeypatch.setattr("manifoldgraphs._learners.default.sample.SAMPLE_ROWS", 700)
    assert mean_error() <= whole_error + 2


@pytest.mark.slow
def test_a_sample_beyond_its_anchors_is_about_as_right_as_a_fit_on_all(monkeypatch):
    X, y = load_digits(return_X_y=True)
    draws = [draw_labels(y, 5, seed) for seed in range(3)]

    def fitted():
        model = mg.GraphClassifier().fit(X, draws[0])
        errors = [error(model.transduction_, y, draws[0])]
        errors += [error(model.refit(given).transduction_, y, given) for given in draws[1:]]
        return model.choices_, np.mean(errors)

    whole, whole_error = fitted()
    monkeypatch.setattr("manifoldgraphs._learners.default.sample.SAMPLE_ROWS", 1000)
    monkeypatch.setattr("manifoldgraphs._learners.default.sample.ANCHORS", 600)
    sampled, sampled_error = fitted()
    assert "sample_rows" not in whole
    assert 1000 < sampled["sample_rows"] < len(X)
    assert sampled_error <= whole_error + 2


@pytest.mark.slow
@pytest.mark.usefixtures("sampling")
def test_all_rows_are_as_right_as_in_a_plain_fit_on_as_many_as_are_drawn():
    X, y = make_moons(2000, noise=0.08, random_state=0)
    sampled = []
    plain = []
    for seed in range(4):
        given = draw_labels(y, 5, seed)
        sampled.append(error(mg.GraphClassifier().fit(X, given).transduction_, y, given))
        rows = np.union1d(np.arange(600), np.flatnonzero(given >= 0))
        plain.append(error(mg.GraphClassifier().fit(X[rows], given[rows]).predict(X), y, given))
    assert np.mean(sampled) <= np.mean(plain) + 2


def test_numbers_and_tags_are_about_as_right_as_on_all_rows(request):
    X, _, _ = blobs()
    truth = np.column_stack([X[:, 0] + X[:, 1], np.sin(X[:, 2] / 4)])
    is_given = np.arange(len(X))[:, None] < [80, 120]

    def errors():
        numbers = mg.GraphRegressor().fit(X, np.where(is_given, truth, np.nan))
        tags = mg.GraphClassifier().fit(X, np.where(is_given, truth > 0, np.nan))
        np.testing.assert_array_equal(numbers.transduction_[is_given], truth[is_given])
        np.testing.assert_allclose(numbers.predict(X[-50:]), numbers.transduction_[-50:], atol=1e-5)
        np.testing.assert_array_equal(tags.to_frame()["prediction(1)"], tags.transduction_[:, 1])
        squares = np.mean((numbers.transduction_ - truth) ** 2, axis=0) / truth.var(axis=0)
        wrong = np.mean(tags.transduction_ != (truth > 0), axis=0)
        return np.concatenate([squares, wrong]), numbers.choices_

    whole, _ = errors()
    request.getfixturevalue("sampling")
    sampled, choices = errors()
    assert choices["sample_rows"] <= 720
    assert (sampled <= whole + 0.02).all()


@pytest.mark.usefixtures("sampling")
class TestSampled:
    @pytest.mark.parametrize("n_columns", [4, 80])
    @pytest.mark.parametrize("n_labels", [10, 300])
    def test_the_sample_is_as_large_whatever_the_columns_and_labels(self, n_columns, n_labels):
        X, y = make_blobs(1500, n_columns, centers=2, random_state=0)
        model = mg.GraphClassifier().fit(X, dict(enumerate(y[:n_labels])))
        assert 600 <= model.choices_["sample_rows"] <= 600 + n_labels

    def test_a_refit_with_very_many_labels_is_a_fit_on_all_rows(self):
        X, y = make_blobs(1000, 4, centers=2, cluster_std=5, random_state=0)
        model = mg.GraphClassifier().fit(X, draw_labels(y, 5, 0))
        assert "sample_rows" in model.choices_
        many = np.where(np.arange(1000) < 300, y, -1)
        assert "sample_rows" not in model.refit(many).choices_
        whole = mg.GraphClassifier().fit(X, many)
        np.testing.assert_array_equal(model.label_distributions_, whole.label_distributions_)

    def test_a_class_that_the_draw_would_miss_is_found_and_does_not_swell(self):
        rng = np.random.default_rng(0)
        y = np.repeat([0, 1, 2], [14_985, 14_985, 30])
        X = rng.standard_normal((len(y), 8)) + 7 * np.eye(8)[y]
        given = {row: y[row] for first in (0, 14_985, 29_970) for row in range(first, first + 3)}
        found = mg.GraphClassifier().fit(X, given).transduction_ == 2
        assert found[y == 2].all()
        assert found.sum() <= 33

    def test_the_whole_graph_is_built_once_and_only_on_demand(self, monkeypatch):
        sizes = []
        fit = mg.AdaptiveAffinity.fit

        def counted(affinity, X):
            sizes.append(len(fit(affinity, X).nodes_))
            return affinity

        monkeypatch.setattr(mg.AdaptiveAffinity, "fit", counted)
        X, _, given = blobs()
        model = mg.GraphClassifier().fit(X, given).refit(given)
        model = pickle.loads(pickle.dumps(model))
        assert len(model.to_frame()) == len(model.label_distributions_) == len(model.predict(X))
        assert max(sizes) < 1500
        assert len(model.to_graph()) == 1500
        weights = model.affinity_.adjacency_
        assert sizes.count(1500) == 1
        assert (weights != mg.AdaptiveAffinity().fit(X).adjacency_).nnz == 0

    def test_the_frame_the_probabilities_and_predict_agree(self):
        X, _, given = blobs()
        model = mg.GraphClassifier().fit(X, given)
        frame = model.to_frame()
        values = model.label_distributions_
        np.testing.assert_allclose(values.sum(axis=1), 1)
        np.testing.assert_array_equal(values.argmax(axis=1), frame["prediction"])
        np.testing.assert_allclose(values.max(axis=1), frame["confidence"])
        np.testing.assert_array_equal(values[given >= 0, given[given >= 0]], 1)
        np.testing.assert_allclose(model.predict_proba(X), values, atol=1e-6)
        np.testing.assert_allclose(model.predict_novelty(X), model.novelty_, atol=1e-6)

    def test_new_rows_are_as_right_as_fitted_ones(self):
        X, y = make_blobs(3000, 6, centers=5, cluster_std=2.5, random_state=0)
        given = draw_labels(y[:1500], 5, 0)
        model = mg.GraphClassifier().fit(X[:1500], given)
        fitted = error(model.transduction_, y[:1500], given)
        assert 100 * (1 - model.score(X[1500:], y[1500:])) <= fitted + 1

    def test_copies_agree_and_take_a_given_label(self):
        X, _, given = blobs()
        given[0] = (mg.GraphClassifier().fit(X, given).transduction_[0] + 1) % 5
        model = mg.GraphClassifier().fit(np.vstack([X, X[:300]]), np.append(given, [-1] * 300))
        assert model.transduction_[1500] == given[0]
        values = model.label_distributions_
        np.testing.assert_allclose(values[1500:], values[:300], atol=1e-6)

    def test_rows_of_zeros_are_unsure(self):
        X, _, given = blobs()
        X = np.vstack([X, np.zeros((9, 6))])
        given = np.append(given, [-1] * 9)
        with pytest.warns(UserWarning, match="9 of 1509 rows are unreached"):
            model = mg.GraphClassifier(mg.AdaptiveAffinity(metric="cosine")).fit(X, given)
        np.testing.assert_allclose(model.label_distributions_[-9:], 0.2)

    def test_a_far_group_without_a_label_is_flagged_and_unsure(self):
        X, _, given = blobs()
        X = np.vstack([X, X[:100] / 4 + 200])
        given = np.append(given, [-1] * 100)
        with pytest.warns(UserWarning, match="100 of 1600 rows are unreached"):
            frame = mg.GraphClassifier().fit(X, given).to_frame()
        np.testing.assert_array_equal(frame["reached"], np.arange(1600) < 1500)
        assert frame["confidence"][1500:].max() < 0.5
        assert frame["novelty"][1500:].min() > frame["novelty"][:1500].quantile(0.9)

    def test_explanations_add_up_to_the_answer(self):
        X, _, given = blobs()
        model = mg.GraphClassifier().fit(X, given)
        whys = [mg.explain(model, row) for row in range(8)]
        whys += mg.explain(model, new=X[:3] + 0.1)
        expected = np.vstack([model.label_distributions_[:8], model.predict_proba(X[:3] + 0.1)])
        for why, values in zip(whys, expected, strict=True):
            shares = [why.class_shares.get(code, 0) for code in range(5)]
            np.testing.assert_allclose(shares, values, atol=1e-6)
            assert all(given[source] >= 0 for source in why.sources)

    def test_a_regressors_sources_average_to_its_answer(self):
        X, _, _ = blobs()
        model = mg.GraphRegressor().fit(X, dict(enumerate(X[:50, 0])))
        for row in range(100, 104):
            why = mg.explain(model, row)
            mean = sum(share * X[source, 0] for source, share in why.sources.items())
            assert why.label == pytest.approx(model.transduction_[row])
            assert mean == pytest.approx(why.label, abs=1e-4)

    def test_threads_refit_pickling_and_a_built_graph_change_nothing(self):
        X, y, given = blobs()
        one = mg.GraphClassifier(n_jobs=1).fit(X, given)
        others = [
            mg.GraphClassifier(n_jobs=2).fit(X, draw_labels(y, 2, 1)).refit(given),
            mg.GraphClassifier(FrozenEstimator(mg.AdaptiveAffinity().fit(X))).fit(X, given),
            pickle.loads(pickle.dumps(one)),
        ]
        new = X[:9] + 1
        for other in others:
            np.testing.assert_array_equal(other.label_distributions_, one.label_distributions_)
            np.testing.assert_array_equal(other.predict_proba(new), one.predict_proba(new))

    def test_other_code_opens_it_from_the_record(self, monkeypatch):
        X, _, given = blobs()
        model = mg.GraphClassifier().fit(X, given)
        stored = pickle.dumps(model)
        monkeypatch.setattr("manifoldgraphs._utils.stored.SOURCE_HASH", "other")
        opened = pickle.loads(stored)
        pd.testing.assert_frame_equal(opened.to_frame(), model.to_frame())
        assert np.mean(opened.predict(X + 0.1) == model.predict(X + 0.1)) > 0.99
        np.testing.assert_array_equal(opened.refit(given).transduction_, model.transduction_)

    def test_a_table_keeps_its_names_and_its_empty_rows(self):
        X, y, given = blobs()
        words = np.array(["lost card", "late refund", "reset code", "new phone", "wrong fee"])
        table = pd.DataFrame(X).add_prefix("x").assign(note=words[y]).rename(index="r{}".format)
        table.iloc[-5:] = None
        given[-5:] = -1
        with pytest.warns(UserWarning, match="5 of 1500 rows are unreached"):
            model = mg.GraphClassifier().fit(table, given)
        assert "sample_rows" in model.choices_
        assert error(model.transduction_[:-5], y[:-5], given[:-5]) < 1
        assert model.to_frame().loc["r1499", "confidence"] == pytest.approx(0.2)
        assert list(model.affinity_.feature_names_in_) == list(table.columns)

    def test_sparse_rows_are_answered(self):
        X, y = documents(1500, n_terms=5000)
        given = draw_labels(y, 10, 0)
        model = mg.GraphClassifier().fit(sparse.csr_array(X), given)
        assert "sample_rows" in model.choices_
        assert error(model.transduction_, y, given) < 25

    @pytest.mark.parametrize(
        ("options", "is_sampled"),
        [
            ({"graph": mg.KNNAffinity()}, True),
            ({"graph": mg.RadiusAffinity(12.0)}, False),
            ({"method": "gfhf"}, False),
        ],
    )
    def test_only_the_default_on_a_graph_of_neighbours_takes_a_sample(self, options, is_sampled):
        X, y, given = blobs()
        model = mg.GraphClassifier(**options).fit(X, given)
        assert ("sample_rows" in model.choices_) == is_sampled
        assert error(model.transduction_, y, given) < 10

    def test_guesses_reach_every_row(self):
        X, y, given = blobs()
        noise = np.random.default_rng(0).normal(size=X.shape)
        model = mg.GraphClassifier().fit(noise, given, guesses=y)
        assert "sample_rows" in model.choices_
        assert error(model.transduction_, y, given) < 5
        assert error(model.refit(given).transduction_, y, given) < 5
        for row in np.flatnonzero(given < 0)[:5].tolist():
            assert mg.explain(model, row).label == y[row]

    def test_a_source_of_few_guesses_is_in_the_sample_and_all_are_stored(self, monkeypatch):
        X, y, given = blobs()
        model = mg.GraphClassifier().fit(X, given, guesses=dict(enumerate(y[:100])))
        assert (
            model.choices_["sample_rows"]
            > mg.GraphClassifier().fit(X, given).choices_["sample_rows"] + 40
        )
        stored = pickle.dumps(model)
        monkeypatch.setattr("manifoldgraphs._utils.stored.SOURCE_HASH", "other")
        values = pickle.loads(stored).label_distributions_
        np.testing.assert_allclose(values, model.label_distributions_, atol=1e-5)

    def test_class_names_need_no_label(self):
        X, y, _ = blobs()
        centres = {code: X[y == code].mean(axis=0) for code in range(5)}
        model = mg.GraphClassifier(classes=centres).fit(X)
        assert "sample_rows" in model.choices_
        assert np.mean(model.transduction_ == y) > 0.95

    def test_inspection_and_a_campaign_take_it(self):
        X, y, given = blobs()
        wrong = np.flatnonzero(given >= 0)[0]
        given[wrong] = (given[wrong] + 2) % 5
        model = mg.GraphClassifier().fit(X, given)
        assert wrong in list(mg.suspect_labels(model))
        assert (given[mg.suggest_labels(model, 5)] < 0).all()
        assert "1,500" in str(mg.summary(model))
        campaign = mg.Campaign(model)
        campaign.label({row: y[row] for row in [wrong, *campaign.suggest(10)]})
        campaign.add_rows(X[:40] + 0.1)
        predictions = campaign.to_frame()["prediction"]
        assert np.mean(predictions == np.append(y, y[:40])) > 0.93


def test_the_words_count_outside_the_sample_too(sampling):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1600)
    texts = [f"order {row} is {['late', 'broken'][code]}" for row, code in enumerate(y)]
    vectors = rng.normal(size=(1600, 4))
    model = mg.GraphClassifier(encoder=lambda cells: vectors[[int(c.split()[1]) for c in cells]])
    model.fit(texts[:1500], dict(enumerate(y[:100])))
    assert model.choices_["sample_rows"] < 1000
    assert np.mean(np.append(model.transduction_, model.predict(texts[1500:])) == y) > 0.95
    assert mg.explain(model, 1400).label == model.transduction_[1400]
