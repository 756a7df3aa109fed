// The dashboard's page: plain modules, with no build step and no framework.
//
// Data comes from the routes in ../mod.rs, and types.js describes it. job-feed.js and
// cluster-feed.js each keep a copy of their part, and call their listeners when it changes.
// address.js does the same for what the user is looking at. Each of the other modules listens to
// those, and redraws its part of index.html with the helpers in dom.js.
//
//   above every view    summary.js, views.js, shortcuts.js, theme.js
//   the Jobs view       queue*.js, timeline*.js
//   the other views     nodes.js, shares.js, health.js
//   the panel of a job  panel*.js
//
// A new file needs a row in ../page_files.rs.

// Each of these attaches itself to its part of the page.
import "./shortcuts.js";
import "./nodes.js";
import "./panel.js";
import "./queue.js";
import "./summary.js";
import "./views.js";
import "./theme.js";
import { followJobs } from "./job-feed.js";

followJobs();
