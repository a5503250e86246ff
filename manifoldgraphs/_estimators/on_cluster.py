"""What `GraphClassifier` does otherwise on a large Dask array."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._graph.adaptive import AdaptiveAffinity
from .._graph.space import METRICS
from .._inputs.features import Rows, is_dask
from .._learners.default.classes import ClassEnsemble
from .._learners.default.deferred import DeferredGraph
from .._learners.default.sampled import Sampled, SampledPrediction
from .._learners.learner import Learner
from .._learners.prediction import Prediction
from .._utils.process import thread_safe
from .base import Classifier
from .dask_results import lazy_results
from .saved import SavedFit

WHOLE_GRAPH_ROWS = 500_000  # Up to here, the whole graph and its solve take the client a GB or two.


def _suits_a_sample(graph: Any) -> bool:
    """Whether a ``graph=`` option is the default graph, with a search that any rows can use."""
    if isinstance(graph, AdaptiveAffinity):
        return isinstance(graph.neighbors, str) and graph.metric in METRICS
    return graph is None


class ClusterClassifier(Classifier):
    """With the default graph and method, it learns on a sample and leaves the rest to workers."""

    _takes_dask = True

    def _learn(self, learner: Learner, rows: Rows, labels: Any) -> Prediction:
        large = is_dask(rows.values) and len(rows.nodes) > WHOLE_GRAPH_ROWS
        # Guesses are for all the rows, not for a sample.
        large = large and "guesses" not in getattr(learner, "hints", {})
        if not (large and isinstance(learner, ClassEnsemble) and _suits_a_sample(self.graph)):
            return super()._learn(learner, rows, labels)
        graph = DeferredGraph(self.graph, rows, self._run_options())
        return Sampled(blend=learner, runner=learner.runner).fit(graph, labels)

    def _relearn(self, learner: Learner, labels: Any) -> Prediction:
        graph = self._prediction.graph
        if isinstance(graph, DeferredGraph) and isinstance(learner, ClassEnsemble):
            return Sampled(blend=learner, runner=learner.runner).fit(graph, labels)
        return super()._relearn(learner, labels)

    def _learn_again(self, learner: Learner, saved: SavedFit) -> Prediction:
        """Learn from the recorded sample alone, since the whole array may be out of reach."""
        if saved.sample is None:
            return super()._learn_again(learner, saved)
        assert isinstance(learner, ClassEnsemble)
        small = learner.fit(saved.sample.open(), saved.labels.subset(saved.sample_positions))
        rows = Rows(saved.graph.rows, saved.graph.rows, saved.graph.nodes)
        codes = np.zeros(len(rows.nodes), np.min_scalar_type(len(self.classes_)))
        for code, name in enumerate(self.classes_):
            codes[self.transduction_ == name] = code
        return SampledPrediction(
            graph=DeferredGraph(self.graph, rows, self._run_options()),
            labels=saved.labels,
            learner=Sampled(blend=learner, runner=learner.runner),
            choices=self.choices_,
            follows={},
            small=small,
            positions=saved.sample_positions,
            kept_codes=codes,
            reached=self.reached_,
        )

    @thread_safe
    def to_dask(self) -> tuple[Any, Any]:
        """Give the fitted rows' results as lazy Dask collections. It needs the ``dask`` extra.

        After a fit on a Dask array of over 500,000 rows, the workers compute each chunk's results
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
        return lazy_results(self)
