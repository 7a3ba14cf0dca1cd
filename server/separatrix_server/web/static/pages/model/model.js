import { call } from "../../server/calls.js";
import { unlessMissing } from "../../server/http.js";

const VERSIONS_TO_PICK_FROM = 20;

/** A name, and how it stood when the page last looked. The tabs and the dialogs share it. */
export class Model {
  /** A ListVersionsResponse. */
  listing = null;

  constructor(name) {
    this.name = name;
  }

  /** The live version's number, or 0. */
  get live() {
    return this.listing.aliases.live ?? 0;
  }

  /** The number of a rollout's candidate, or 0. */
  get candidate() {
    return this.listing.rollout?.candidate_version ?? 0;
  }

  get pinned() {
    return pinnedIn(this.listing);
  }

  /** A version's aliases, and its part in a rollout. */
  rolesOf(version) {
    const { aliases } = this.listing;
    const roles = Object.keys(aliases).filter((alias) => aliases[alias] === version);
    return version === this.candidate ? [...roles, "in rollout"] : roles;
  }

  reference(version) {
    return `${this.name}:${version}`;
  }

  /** "Version 3 · live" */
  titleOf(version) {
    return [`Version ${version}`, ...this.rolesOf(version)].join(" · ");
  }

  /** Reads the aliases, the rollout and the newest versions, for `listing`. */
  readListing(signal) {
    const request = { name: this.name, page_size: VERSIONS_TO_PICK_FROM, selection: {} };
    return call("ListVersions", request, signal);
  }

  /** A whole ModelVersion, or null if there is none of that number. */
  async read(number, signal) {
    if (!/^[1-9]\d{0,14}$/.test(number)) return null;
    const reply = call("GetModel", { model: this.reference(number) }, signal);
    return (await reply.catch(unlessMissing))?.model ?? null;
  }

  /** As `read`, but one that `listing` has, abridged, will do. */
  async summary(number, listing, signal) {
    return listing.versions.find(({ version }) => version === number) ?? this.read(number, signal);
  }
}

/** The numbers of the versions that have a role, the live one first. */
export function pinnedIn({ aliases, rollout }) {
  return [...new Set([aliases.live, rollout?.candidate_version, ...Object.values(aliases)])].filter(
    Boolean,
  );
}
