"""What the API and the page run on: loaded models, their queues, jobs and recent runs. It knows no HTTP."""
