// Keeps work that is asked for with every token from piling up.

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

// Returns a function that asks for `task` to run. One run is under way at a time, and requests meanwhile
// become one more run.
export function oneAtATime(task) {
  let running = null;
  let wanted = false;
  async function run() {
    try {
      while (wanted) {
        wanted = false;
        await task();
      }
    } finally {
      running = null;
    }
  }
  return () => {
    wanted = true;
    running ??= run();
    return running;
  };
}

// Like oneAtATime, with a rest after each run. Rendering takes the cores that the model is using, so it gets a
// small share of the time.
export const sparingly = (task) =>
  oneAtATime(async () => {
    const began = performance.now();
    await task();
    await pause(Math.min(Math.max(60, 8 * (performance.now() - began)), 1000));
  });
