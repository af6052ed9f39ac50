"""From a call to a trained `Fit`, in one pass.

1. encoded_data.py reads the rows, encodes them and the response, and splits off the validation rows.
2. plan.py chooses the scaling, the network and the pilot. new_members.py adds the members.
3. job.py trains the members, and completes them with the recipe's linear path.
"""
