// Ask the service about something that keeps changing: one request at a time, and only the latest answer counts.

// Returns a function to call at each change. `ask` gives the answer, and `show` gets it, or else the problem.
export function askingForLatest(ask, show, pauseMs = 0) {
  let changes = 0, isAsking = false;
  return async () => {
    changes++;
    if (isAsking) return;
    isAsking = true;
    let seen, outcome;
    do {
      seen = changes;
      await new Promise((done) => setTimeout(done, pauseMs));
      if (seen === changes) outcome = await ask().then((answer) => ({ answer }), (problem) => ({ problem }));
    } while (seen !== changes);
    isAsking = false;
    show(outcome);
  };
}
