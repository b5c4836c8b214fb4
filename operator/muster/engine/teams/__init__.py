"""TeamQueues: which queue each pod is in, what each queue uses and wants, and what its share is."""
