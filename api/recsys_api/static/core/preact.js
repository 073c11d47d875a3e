// Preact with its hooks, and htm's templates. A value in a template is always text or a property, never
// markup.
export * from "../vendor/htm-3.1.1/standalone.module.js";
