// Gradio's loading timer is unmounted while it runs, and then asks for a frame sixty times a second for ever. That takes
// a tenth of a core from the model. The page shows none of Gradio's timers, so they get no frames.
{
  const request = window.requestAnimationFrame.bind(window);
  const isTimer = (callback) => /^\(\)=>\{\w+\(\w+,\(performance\.now\(\)-[\w()]+\)\/1e3\)/.test(callback);
  window.requestAnimationFrame = (callback) => (isTimer(callback) ? 0 : request(callback));
}
