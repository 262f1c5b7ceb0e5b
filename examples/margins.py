"""A lesson: as C grows, the margin narrows and fewer rows hold it in place."""

from matplotlib.figure import Figure
from sklearn.datasets import make_blobs

from separatrix import SVC, plot

X, y = make_blobs(60, centers=2, cluster_std=1.3, random_state=6)
figure = Figure((13, 4.5), layout="constrained")
for C, ax in zip([0.01, 0.3, 100], figure.subplots(1, 3), strict=True):
    model = SVC(kernel="linear", C=C).fit(X, y)
    plot.decision_boundary(model, X, y, ax=ax).set_title(f"C = {C}", loc="left")
    print(f"C = {C}: {len(model.support_)} support vectors")
figure.savefig("margins.png")
