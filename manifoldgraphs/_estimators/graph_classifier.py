"""The graph classifier."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._graph.fitted import is_precomputed
from .._inputs.features import Rows
from .._inputs.hints import Hints, has_evidence, read_hints, read_labels, with_classes
from .._inputs.labels import Labels, NoLabelError, warn_if_one_class
from .._inputs.multi_output import has_several_columns
from .._inputs.types import (
    ClassesLike,
    EncoderLike,
    GuessesLike,
    LabelsLike,
    RowsLike,
)
from .._learners.default.method_table import make_method
from .._learners.default.multi_output import decide
from .._learners.learner import Learner
from .._utils.process import thread_safe
from .base import Classifier, GraphOption, kept_weights, with_hints
from .dask_results import lazy_results
from .multi_output import MultiOutputEstimator

if TYPE_CHECKING:
    import dask.array as da
    import dask.dataframe as dd

_LEAST_DOUBT = 1e-12  # scikit-learn wants a tag's probability strictly between 0 and 1.


@dataclass(eq=False, repr=False)
class GraphClassifier(MultiOutputEstimator, Classifier):
    """Label all rows from a few, by spreading the labels over a graph.

    By default the graph's answer is combined with those of learners on the rows, by how well each
    predicts held-out labels.

    A 2-D y of 0, 1 and missing values gives each row several tags, one a column. Then `classes_`
    holds the columns' names, `transduction_` has a column of 0 and 1 for each, and
    `label_distributions_` each tag's own probability.

    Parameters
    ----------
    graph : affinity or "precomputed", optional
        How to build the graph; by default ``AdaptiveAffinity()``. It is cloned, unless it is
        a ``FrozenEstimator``. With "precomputed", X is the weights.
    method : {"auto", "balanced", "lgc", "lnp", "gfhf", "poisson", "wnll", "mbo", "p_laplace"}
        How to spread the labels, by default "auto"; see `propagate`.
    classes : list or mapping, optional
        All the classes, labelled or not. If X has text, their names are compared with it. A mapping
        gives each class a description to compare instead, or a vector like the rows. Then no
        label is needed.
    class_prior : {"uniform", "labels", "auto"} or mapping, optional
        The classes' shares. By default "auto" and "mbo" estimate them, and the rest apply none.
    alpha : float, optional
        For "lgc" and "lnp", how far labels spread, between 0 and 1; by default 0.99.
    encoder : str, transformer, callable or mapping, optional
        What turns texts or pictures into vectors: a pretrained model's name, such as
        "all-MiniLM-L6-v2", which needs the ``encode`` extra; a scikit-learn transformer; an object
        with ``encode``; or a function from a list to an array. A mapping gives each column its
        own, or a way to read it: "number", "date", "duration", "category", "text", "drop",
        "decimal point", "decimal comma", "day first", "month first" or "year first".
    unlabeled : object, default="auto"
        The value that marks an unlabelled row, besides None, NaN and "". With "auto" it is -1,
        unless a label is missing or the labels are exactly -1 and 1.
    n_jobs : int, optional
        Threads. None uses as many as BLAS does, which is normally all cores.
    random_state : int or RandomState, optional
        Seeds the approximate search on large data. None is a fixed seed.
    progress : bool, default=False
        Show progress bars.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes, in the type that they were given in.
    transduction_ : ndarray of shape (n_rows,)
        The class of each fitted row. A given label is kept.
    label_distributions_ : ndarray of shape (n_rows, n_classes)
        The class probabilities of each fitted row.
    novelty_ : ndarray of shape (n_rows,)
        From 0 to 1, higher where a row is likelier to be of a class that has no label.
    reached_ : ndarray of bool
        False where no path joins a row to a label. The graph then follows the nearest row.
    affinity_ : affinity
        The fitted graph, with its ``adjacency_``.
    choices_ : dict
        The settings that the graph and the method used or chose. For "auto" they include the
        learners' ``weights``, the ``class_shares`` and the ``expected_accuracy``, and under
        ``guesses`` the estimated accuracy of each source.

    See Also
    --------
    propagate : The same, on a graph that you already have.
    Campaign : Choose what to label, and check the result.
    GraphRegressor : For real targets.

    References
    ----------
    Zhu, Ghahramani and Lafferty, "Semi-Supervised Learning Using Gaussian Fields and Harmonic
    Functions", 2003.

    Examples
    --------
    >>> import manifoldgraphs as mg
    >>> X = [[0], [1], [2], [10], [11], [12]]
    >>> model = mg.GraphClassifier().fit(X, ["low", None, None, None, None, "high"])
    >>> model.transduction_.tolist()
    ['low', 'low', 'low', 'high', 'high', 'high']
    >>> model.predict([[9]]).tolist()
    ['high']
    """

    _takes_dask = True

    graph: GraphOption = None
    _: KW_ONLY
    method: str = "auto"
    classes: ClassesLike | None = None
    class_prior: str | Mapping[Any, float] | None = None
    alpha: float | None = None
    encoder: EncoderLike | None = None

    def _learner(self) -> Learner:
        return make_method(
            self.method, self._runner(), class_prior=self.class_prior, alpha=self.alpha
        )

    @thread_safe
    def fit(
        self, X: RowsLike, y: "LabelsLike | None" = None, *, guesses: "GuessesLike | None" = None
    ) -> Self:
        """Build the graph of X, and learn on it from the labels, class names and guesses.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
            All rows, labelled or not. A Dask array or a list or Series of texts will do, or one of
            pictures if there is an `encoder`. With ``graph="precomputed"``, a Graph or a symmetric
            matrix of weights.
        y : array, Series or mapping, optional
            Labels, with None, NaN or -1 at unlabelled rows, or a column for each of several tags.
            A mapping is matched to the rows by key, and so is a Series if the rows have names.
            With `classes` or `guesses` to go by, there need be no label.
        guesses : array, Series, tuple, DataFrame or mapping, optional
            What a model or a rule says of the rows, or a mapping from names to several such
            sources. A source is a class for each row, given as `y` is, with gaps where it has
            none; a pair of that and each row's confidence, from 0 to 1; or a frame with a column
            of probabilities for each class. The labels decide how far each source is trusted.
            `refit` keeps the guesses.

        Returns
        -------
        self

        Examples
        --------
        >>> import manifoldgraphs as mg
        >>> X = [[0], [1], [2], [10], [11], [12]]
        >>> guesses = ["low", None, "low", "high", "high", None]
        >>> mg.GraphClassifier().fit(X, guesses=guesses).transduction_.tolist()
        ['low', 'low', 'low', 'high', 'high', 'high']
        """
        if self.classes is None and guesses is None:
            return super().fit(X, y)
        learner = self._learner()
        self._check_hints_apply(y)
        rows = self._read(X, is_precomputed(self.graph))
        given = read_labels(y, rows.nodes, self.classes, self.unlabeled)
        hints = read_hints(self.classes, guesses, rows, given)
        labels = _among_all_classes(given, hints, len(rows.nodes))
        prediction = self._learn(with_hints(learner, hints), rows, labels)
        return self._set_fitted(rows, prediction)

    @thread_safe
    def refit(self, y: LabelsLike) -> Self:
        """Learn from other labels on the same graph, with the result that `fit` would give.

        Parameters
        ----------
        y : array, Series or mapping
            All the labels, as in `fit`. The earlier ones are forgotten, and the guesses kept.

        Returns
        -------
        self
        """
        check_is_fitted(self)
        last_hints = getattr(self._prediction.learner, "hints", {})
        if self.classes is None and "guesses" not in last_hints:
            return super().refit(y)

        learner = self._learner()
        self._check_hints_apply(y)
        graph = self._prediction.graph
        rows = Rows(graph.features, None, graph.nodes, self._encoder)
        given = read_labels(y, rows.nodes, self.classes, self.unlabeled)
        hints = dict(read_hints(self.classes, None, rows, given))
        if "guesses" in last_hints:
            hints["guesses"] = last_hints["guesses"]
        labels = _among_all_classes(given, hints, len(rows.nodes))
        prediction = self._relearn(with_hints(learner, hints), labels).completed()
        self.__dict__.update(self._attributes(prediction))
        return self

    def _check_hints_apply(self, y: object) -> None:
        if self.method != "auto":
            raise ValueError(f"classes and guesses need method='auto'; got {self.method!r}.")
        if has_several_columns(y):
            raise ValueError("classes and guesses are for one class a row, but y holds tags.")

    @property
    def novelty_(self) -> np.ndarray:
        """How likely each fitted row is to be of a class that has no label."""
        check_is_fitted(self)
        if self._saved is not None and "novelty" in self._saved.columns:
            return self._saved.columns["novelty"]
        return self._prediction.novelty

    @thread_safe
    def predict_novelty(self, X: RowsLike) -> np.ndarray:
        """Tell how likely new rows are to be of a class that has no label.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_new, n_features)
            New rows, as for `predict_proba`.

        Returns
        -------
        ndarray of shape (n_new,)
            From 0 to 1, on the scale of `novelty_`.

        Examples
        --------
        >>> import manifoldgraphs as mg
        >>> X = [[0], [1], [2], [10], [11], [12]]
        >>> model = mg.GraphClassifier().fit(X, ["low", None, None, None, None, "high"])
        >>> model.predict_novelty([[1.5], [1000]]).round().tolist()
        [0.0, 1.0]
        """
        parts = self._new_parts(X)
        prediction = self._prediction
        attached = (prediction.attach(part) for part in parts)
        return np.concatenate([prediction.novelty_of(part) for part in attached])

    def _values(self, X: RowsLike) -> np.ndarray:
        values = super()._values(X)
        if self._is_multi_output:
            return np.clip(values, _LEAST_DOUBT, 1 - _LEAST_DOUBT)
        return values

    def _decide(self, probabilities: np.ndarray) -> np.ndarray:
        if self._is_multi_output:
            return decide(probabilities)
        return super()._decide(probabilities)

    def _score(
        self, X: RowsLike, y: LabelsLike, predicted: np.ndarray, sample_weight: ArrayLike | None
    ) -> float:
        if not self._is_multi_output:
            return super()._score(X, y, predicted, sample_weight)
        truth = self._read_truth(X, y, len(predicted))
        is_wrong = (predicted != truth.values) & truth.known
        is_right = ~is_wrong[truth.labeled].any(axis=1)
        return float(np.average(is_right, weights=kept_weights(sample_weight, truth.labeled)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @thread_safe
    def to_dask(self) -> tuple["dd.DataFrame", "da.Array"]:
        """Give the fitted rows' results as lazy Dask collections. It needs the ``dask`` extra.

        After a fit on a Dask array of over 100,000 rows, the workers compute each chunk's results
        when they are used, so they can be written without passing through the client.

        Returns
        -------
        frame : dask.dataframe.DataFrame
            The table of `to_frame`, with its index named "row".
        probabilities : dask.array.Array of shape (n_rows, n_classes)
            The values of `label_distributions_`.

        Examples
        --------
        >>> import manifoldgraphs as mg
        >>> X = [[0], [1], [2], [10], [11], [12]]
        >>> frame, probabilities = mg.GraphClassifier().fit(X, {0: "low", 5: "high"}).to_dask()
        >>> frame["prediction"].compute().tolist()
        ['low', 'low', 'low', 'high', 'high', 'high']
        """
        check_is_fitted(self)
        return lazy_results(self._prediction, self.to_frame)


def _among_all_classes(given: Labels | None, hints: Hints, n_rows: int) -> Labels:
    """The labels, if any, among the classes that are labelled, declared or guessed."""
    if given is None and not has_evidence(hints):
        raise NoLabelError(
            "There is no label, no guess, and nothing in X to compare the classes' names with. "
            "Label a row, give X as texts with an encoder, or map each class to a vector."
        )
    labels = with_classes(given, hints, n_rows)
    warn_if_one_class(labels)
    return labels
