// A runtime plugin that refuses the step after the last one allowed, before the model is asked.
export const name = "ebo-max-turns";

export function apply(ctx, { maxTurns }) {
  let replies = 0;
  ctx.on("session/event", (_session, event) => {
    if (event.type === "step/start") replies += 1;
  });
  ctx.on("agent/pre-step", (_step, next) => (replies < maxTurns ? next() : { kind: "reject" }));
}
