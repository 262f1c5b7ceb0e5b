"""A scikit-learn pipeline with one changed import, tuned, and the words that it goes by."""

import made_up
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from separatrix import GridSearchCV, LogisticRegression, explain

train, test = train_test_split(made_up.messages(), random_state=0)
steps = make_pipeline(TfidfVectorizer(sublinear_tf=True), LogisticRegression())
grid = {"logisticregression__C": [0.1, 10, 1e3, 1e5]}
search = GridSearchCV(steps, grid, scoring="neg_log_loss").fit(train["text"], train["label"])
print(search.best_params_, search.best_estimator_.score(test["text"], test["label"]))
message = ["claim your free prize now"]
print(search.predict(message), explain(search, message).reasons(3))
