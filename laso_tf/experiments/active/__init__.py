"""Learning a label from yes-or-no answers: priors, learners, query strategies and their benchmark."""
