//! What the public types promise without saying so, and a private field could break. The compiler checks it.

use std::panic::{RefUnwindSafe, UnwindSafe};

use crate::{Cost, Layout, Node, NodeId, Planner, Pod, PodId, Snapshot, Verdict};

const fn is_plain_data<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>() {}

const _: () = is_plain_data::<(Snapshot, Pod, Node, PodId, NodeId, Verdict)>();

type Borrowers<'a> = (Planner<'a>, Layout<'a>, Cost<'a>);

/// They are covariant, which a strategy's `fn helper<'a>(planner: &'a Planner<'a>)` relies on.
const _: for<'a> fn(&'a Borrowers<'static>) -> &'a Borrowers<'a> = |borrowers| borrowers;
