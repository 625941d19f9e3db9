"""`td.audit`: the tensors that `Module.to` leaves behind."""
