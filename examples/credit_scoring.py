"""Score loans, where a default costs five refused good customers, and give each a reason."""

import made_up

from separatrix import TableModel, explain, save

loans = made_up.loans()
past, new = loans[:-5], loans[-5:]
model = TableModel("logistic", cost=5).fit(past, "defaulted")
print(f"Refuse from a {model.threshold_:.0%} chance of default.")
chances = model.predict_proba(new)[:, model.positive_]
for chance, reasons in zip(chances, explain(model, new).reasons(2), strict=True):
    print(f"{chance:4.0%}", "refuse" if chance >= model.threshold_ else "accept", reasons)
save(model, "credit.model")
