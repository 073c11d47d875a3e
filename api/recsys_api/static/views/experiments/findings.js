// An experiment's result in words: what was found, and what to do next.
import { anyOf, counted, money, percent, signed, spaced, sum } from "../../core/format.js";

// How its figures are written. A rate's differences are in points.
export function measureOf({ metric, counted: kinds }) {
  if (metric !== "conversion") {
    const level = metric === "revenue" ? money : (value) => value.toFixed(3);
    return {
      name: `${metric} per user`,
      of: (arm) => arm.per_user,
      level,
      gap: (value) => signed(value, level),
      unit: "",
    };
  }
  const gap = (value) => signed(100 * value, (points) => points.toFixed(1));
  return {
    name: `the share of users with any ${anyOf(kinds.map(spaced))}`,
    of: (arm) => arm.rate,
    level: (value) => percent(value, 1),
    gap,
    unit: " points",
  };
}

export function armInWords({ external, placement, model, version }) {
  if (external) return "Your own lists, or none";
  const answering = model && `model ${model}${version ? `, version ${version}` : ""}`;
  return `The ${[placement && `placement ${placement}`, answering].filter(Boolean).join(", by the ")}`;
}

// { tone, found, next }, and the `winner` if an arm has beaten the control.
export function findings(report) {
  const { running, result } = report;
  const [control, ...others] = result.arms;
  const measure = measureOf(report);
  const users = sum(result.arms.map((arm) => arm.users));
  const level = (arm) => measure.level(measure.of(arm).mean);
  const against = (arm) => `“${control.name}” in ${measure.name}: ${level(arm)} against ${level(control)}`;
  const keep = `what “${control.name}” got`;

  if (!result.split.sound) {
    const found = "The arms did not get their shares of the users, so no verdict can be trusted.";
    return {
      tone: "bad",
      found,
      next: "Find out why requests are lost in one arm, and start a new experiment.",
    };
  }
  if (result.arms.some((arm) => !arm.users)) {
    const found = users ? "An arm has no user, so nothing can be compared." : "No user has entered it.";
    return {
      tone: "",
      found,
      next: `${running ? "Have" : "Start another, and have"} your pages ask for this row with each user's id.`,
    };
  }
  const [winner] = others
    .filter(({ verdict }) => verdict === "better")
    .toSorted((one, other) => other.difference.mean - one.difference.mean);
  if (winner) {
    return {
      tone: "good",
      winner,
      found: `“${winner.name}” beats ${against(winner)}.`,
      next: `${running ? "Stop the experiment, and give" : "Give"} all users what “${winner.name}” got.`,
    };
  }
  const [open] = others
    .filter(({ verdict }) => verdict === "undecided")
    .toSorted((one, other) => other.difference.high - one.difference.high);
  if (!open) {
    const found =
      others.length > 1
        ? `Every other arm does worse than “${control.name}”.`
        : `“${others[0].name}” does worse than ${against(others[0])}.`;
    return {
      tone: "bad",
      found,
      next: `${running ? "Stop the experiment, and keep" : "Keep"} ${keep}.`,
    };
  }
  const { low, high } = open.difference;
  const unclear = `No clear ${others.length > 1 ? "winner" : "difference"}${running ? " yet," : ""}`;
  const span = `anything from ${measure.gap(low)} to ${measure.gap(high)}${measure.unit}`;
  const doubt = `in ${measure.name}, “${open.name}” may differ from “${control.name}” by ${span}`;
  return {
    tone: "",
    found: `${unclear} after ${counted(users, "user")}: ${doubt}.`,
    next: running
      ? "Let it run until the day that you planned. Do not stop it because a gap looks large."
      : `Keep ${keep}, or choose on other grounds. To find a smaller difference takes more users.`,
  };
}
