"""Both papers' remedies: DPO on captions, and the claim verifier."""
