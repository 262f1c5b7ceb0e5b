import pytest
from oracles import dense_data

import separatrix as sx

X, Y = dense_data(40)
USES = {
    "to_sql": sx.to_sql,
    "to_onnx": sx.to_onnx,
    "explain": lambda model: sx.explain(model, X),
    "summary": lambda model: sx.summary(model, X, Y),
    "diagnose": lambda model: sx.diagnose(model, X, Y),
    "report": lambda model: sx.report(model, X, Y),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    "model", [sx.NearestNeighbors(), sx.OneClassSVM(kernel="linear")], ids=repr
)
def test_a_model_with_no_target_is_refused_by_name(model, use):
    with pytest.raises(TypeError, match=type(model).__name__):
        USES[use](model.fit(X + 5))
