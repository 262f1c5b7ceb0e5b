"""What each thing adds to a price, how sure that is, and the same model as SQL."""

import made_up

from separatrix import TableModel, diagnose, summary, to_sql

houses = made_up.houses()
model = TableModel("ols").fit(houses, "price")
print(summary(model, houses, "price"))
print(diagnose(model, houses, "price"))
print(to_sql(model, "houses"))
