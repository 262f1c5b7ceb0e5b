"""From a CSV file to a report and a list of customers to call, by the command alone."""

import subprocess
import sys

import made_up

made_up.customers().to_csv("customers.csv", index=False)
for command in [
    "fit customers.csv --target churn --report churn.html",
    "predict customers.model customers.csv --keep customer_id --reasons 2 --out calls.csv",
]:
    subprocess.run([sys.executable, "-m", "separatrix", *command.split()], check=True)
