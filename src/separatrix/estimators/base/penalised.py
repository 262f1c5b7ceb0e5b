"""The parameters of a model that minimises a mean loss plus `alpha` times an elastic net."""

from separatrix.estimators.base import param
from separatrix.estimators.base.constraints import Constrained, constrain
from separatrix.estimators.base.convex import ConvexModel, Training
from separatrix.estimators.base.linear_model import penalty_for
from separatrix.objective.elastic_net import ElasticNetPenalty


@param.define
class ElasticNetModel(ConvexModel, Constrained):
    alpha: param.NonNegative = 1.0
    l1_ratio: param.Fraction = 0.0
    tol: param.NonNegative = 1e-10

    _remedy = "raise alpha"

    def _penalty(self, training: Training) -> ElasticNetPenalty:
        strength, ratio = float(self.alpha) * float(training.weights.sum()), float(self.l1_ratio)
        uniform = penalty_for(training.design, strength * ratio, strength * (1 - ratio), None)
        return constrain(self, uniform)
