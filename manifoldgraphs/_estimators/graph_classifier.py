"""The graph classifier."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._graph.fitted import is_precomputed
from .._inputs.features import Rows
from .._inputs.hints import has_evidence, read_hints, read_labels, with_classes
from .._inputs.labels import NoLabelError, warn_if_one_class
from .._inputs.multi_output import has_several_columns
from .._learners.default.method_table import make_method
from .._learners.learner import Learner
from .._utils.process import thread_safe
from .multi_output import TagClassifier
from .on_cluster import ClusterClassifier


@dataclass(eq=False, repr=False)
class GraphClassifier(TagClassifier, ClusterClassifier):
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

    graph: Any = None
    _: KW_ONLY
    method: str = "auto"
    classes: Any = None
    class_prior: Any = None
    alpha: float | None = None
    encoder: Any = None

    def _learner(self) -> Learner:
        return make_method(self.method, self._runner(), **self._options("class_prior", "alpha"))

    @thread_safe
    def fit(self, X: Any, y: Any = None, *, guesses: Any = None) -> Self:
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
        learner, rows = self._hinted(y), self._read(X, is_precomputed(self.graph))
        learner, labels = self._with_hints(learner, rows, y, guesses, {})
        return self._set_fitted(rows, self._learn(learner, rows, labels))

    @thread_safe
    def refit(self, y: Any) -> Self:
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
        graph, last = self._prediction.graph, getattr(self._prediction.learner, "hints", {})
        kept = {"guesses": last["guesses"]} if "guesses" in last else {}
        if self.classes is None and not kept:
            return super().refit(y)
        rows = Rows(graph.features, None, graph.nodes, self._encoder)
        learner, labels = self._with_hints(self._hinted(y), rows, y, None, kept)
        self.__dict__.update(self._attributes(self._relearn(learner, labels).completed()))
        return self

    def _hinted(self, y: Any) -> Learner:
        """The learner, if it and y can go with classes and guesses."""
        learner = self._learner()
        if self.method != "auto":
            raise ValueError(f"classes and guesses need method='auto'; got {self.method!r}.")
        if has_several_columns(y):
            raise ValueError("classes and guesses are for one class a row, but y holds tags.")
        return learner

    def _with_hints(
        self, learner: Any, rows: Rows, y: Any, guesses: Any, kept: dict[str, Any]
    ) -> tuple[Learner, Any]:
        given = read_labels(y, rows.nodes, self.classes, self.unlabeled)
        hints = {**read_hints(self.classes, guesses, rows, given), **kept}
        if given is None and not has_evidence(hints):
            raise NoLabelError(
                "There is no label, no guess, and nothing in X to compare the classes' names with. "
                "Label a row, give X as texts with an encoder, or map each class to a vector."
            )
        labels = with_classes(given, hints, len(rows.nodes))
        warn_if_one_class(labels)
        return replace(learner, hints=hints), labels

    @property
    def novelty_(self) -> np.ndarray:
        """How likely each fitted row is to be of a class that has no label."""
        check_is_fitted(self)
        if self._saved is not None and "novelty" in self._saved.columns:
            return self._saved.columns["novelty"]
        return self._prediction.novelty

    @thread_safe
    def predict_novelty(self, X: Any) -> np.ndarray:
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
        parts, prediction = self._new_parts(X), self._prediction.for_new_rows
        attached = (prediction.attach(part) for part in parts)
        return np.concatenate([prediction.novelty_of(part) for part in attached])
