//! The one change to a tree: some ranks go, and at most one item takes their place.
//!
//! It touches the paths to the two ends of the range. Subtrees between them are freed whole.

use alloc::vec::Vec;
use core::ops::Range;

use super::node::{Edge, INLINE_KEY, INLINE_VALUE, NODE_FILL, Node, push_item};
use super::pager::Pager;
use crate::entry::Part;
use crate::error::Result;
use crate::pages::PageId;

impl Pager<'_> {
    /// After an error the tree is whole only if nothing [was written](Pager::has_written), and then
    /// only without this pager and this `root`.
    pub fn splice(
        &mut self,
        root: &mut Node,
        ranks: Range<u64>,
        item: Option<(&[u8], &[u8])>,
    ) -> Result<()> {
        let mut new = Vec::new();
        if let Some((key, value)) = item {
            self.encode(key, value, &mut new)?;
        }
        let edge = self.splice_node(root, ranks, &new)?;
        if root.items.len() > NODE_FILL {
            let (second, mut links) = (root.split(edge), Vec::new());
            root.push_link(self.create(root)?, &mut links);
            second.push_link(self.create(&second)?, &mut links);
            *root = Node { height: root.height + 1, items: links };
        }
        while root.height > 0 && root.iter().nth(1).is_none() {
            let Some(page) = root.at(0).map(|only| only.child().page) else {
                *root = Node::default();
                break;
            };
            *root = self.take(page)?.0;
            self.free(page)?;
        }
        Ok(())
    }

    fn encode(&mut self, key: &[u8], value: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let (long_key, long_value);
        let key = if key.len() <= INLINE_KEY {
            Part::inline(key)
        } else {
            long_key = [&key[..INLINE_KEY], self.create_chunks(key)?.as_part().bytes].concat();
            Part { bytes: &long_key, chunked: true }
        };
        let value = if value.len() <= INLINE_VALUE {
            Part::inline(value)
        } else {
            long_value = self.create_chunks(value)?;
            long_value.as_part()
        };
        push_item(out, key, value);
        Ok(())
    }

    /// Returns the end of the node at which the new item is, if it is at one.
    fn splice_node(
        &mut self,
        node: &mut Node,
        ranks: Range<u64>,
        new: &[u8],
    ) -> Result<Option<Edge>> {
        if node.height > 0 {
            return self.splice_branch(node, ranks, new);
        }
        let mut starts = node.iter().map(|item| item.start);
        let len = node.items.len();
        let start = starts.nth(ranks.start as usize).unwrap_or(len);
        let end = match ranks.end - ranks.start {
            0 => start,
            count => starts.nth(count as usize - 1).unwrap_or(len),
        };
        drop(starts);
        self.free_below(node, (start, end))?;
        node.items.splice(start..end, new.iter().copied());
        Ok([(start == len, Edge::Back), (end == 0, Edge::Front)]
            .into_iter()
            .find(|it| it.0)
            .map(|it| it.1))
    }

    fn splice_branch(
        &mut self,
        node: &mut Node,
        ranks: Range<u64>,
        mut new: &[u8],
    ) -> Result<Option<Edge>> {
        let len = node.items.len();
        // The links that are replaced, their replacement, and a child that has become small.
        let (mut span, mut links, mut edge, mut is_small) = (len..len, Vec::new(), None, false);
        for (link, below) in node.ranked() {
            let is_last = link.end() == len;
            if below.end <= ranks.start && !is_last {
                continue;
            } else if below.start >= ranks.end && span.start < len {
                break;
            }
            span = span.start.min(link.start)..link.end();
            let own = ranks.start.clamp(below.start, below.end) - below.start
                ..ranks.end.clamp(below.start, below.end) - below.start;
            if own == (0..below.end - below.start) && new.is_empty() {
                self.free_below(node, (link.start, link.end()))?;
                continue;
            }
            let page = link.child().page;
            let (mut child, _) = self.take(page)?;
            let old_len = child.items.len();
            let its_edge = self.splice_node(&mut child, own, core::mem::take(&mut new))?;
            edge =
                its_edge.filter(|edge| if *edge == Edge::Back { is_last } else { link.start == 0 });
            is_small |= child.items.len() < old_len.min(NODE_FILL / 4);
            self.store(page, child, edge, &mut links)?;
        }
        let first = span.start;
        node.items.splice(span, links);
        if is_small {
            self.merge_around(node, first)?;
        }
        Ok(edge)
    }

    /// Keeps a changed node, as two if it has outgrown one, and appends the links to it.
    fn store(
        &mut self,
        page: PageId,
        mut node: Node,
        edge: Option<Edge>,
        links: &mut Vec<u8>,
    ) -> Result<()> {
        if node.items.is_empty() {
            return self.free(page);
        }
        let second = (node.items.len() > NODE_FILL).then(|| node.split(edge));
        node.push_link(page, links);
        if let Some(second) = second {
            second.push_link(self.create(&second)?, links);
        }
        self.put(page, node, true)
    }

    /// Joins the child at byte `start` with a neighbour, or evens the two out.
    fn merge_around(&mut self, node: &mut Node, start: usize) -> Result<()> {
        let pairs = node.iter().zip(node.iter().skip(1));
        let Some((left, right)) = pairs.take_while(|(left, _)| left.start <= start).last() else {
            return Ok(());
        };
        let (pages, span) = ([left, right].map(|link| link.child().page), left.start..right.end());
        let (mut joined, _) = self.take(pages[0])?;
        joined.items.extend(self.take(pages[1])?.0.items);
        self.free(pages[1])?;
        let mut links = Vec::new();
        self.store(pages[0], joined, None, &mut links)?;
        node.items.splice(span, links);
        Ok(())
    }
}
