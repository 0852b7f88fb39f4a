CREATE INDEX pod_jobs ON pulled_attempts (job) WHERE job GLOB '*@*';
