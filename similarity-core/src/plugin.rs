use crate::{Id, Index};

/// What makes two items of one kind alike.
///
/// The signature and the index only propose: [`accept`](Self::accept) alone decides, and it is also asked
/// about representatives that the index did not find. Work that can fail, such as decoding or running a
/// model, belongs in building the item.
pub trait Plugin {
    /// What the stream is made of.
    type Item: ?Sized;
    /// What the dictionary holds of a kept item in order to judge later ones.
    type Representative;
    /// Where the signatures are searched.
    type Index: Index;

    /// An empty index whose radius suits this plugin's signatures.
    fn index(&self) -> Self::Index;

    /// A point that lies near the points of similar items. Its length must not vary between items.
    fn signature(&self, item: &Self::Item) -> Vec<f64>;

    /// The representatives worth judging, best first.
    fn nearest(&self, index: &mut Self::Index, signature: &[f64]) -> Vec<Id> {
        index.nearest(signature, 16)
    }

    /// Whether `representative` may stand in for `item`.
    fn accept(&self, item: &Self::Item, representative: &Self::Representative) -> bool;

    /// How far `representative` lies from `item`, in the plugin's own unit, if that can be measured.
    fn error(&self, _item: &Self::Item, _representative: &Self::Representative) -> Option<f64> {
        None
    }

    /// Makes the representative of an item that is kept.
    fn keep(&self, item: &Self::Item) -> Self::Representative;

    /// The heap memory that a representative owns, which counts toward the dictionary's cap.
    fn heap_bytes(&self, _representative: &Self::Representative) -> usize {
        0
    }
}
