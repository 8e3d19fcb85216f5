//! What the compiler did, and where: for reports to users, and for tests that must reach each way.

use gridlane_ir::Loc;

/// One choice, at the user's code that it was made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Remark {
    /// Where.
    pub loc: Loc,
    /// What.
    pub choice: Choice,
}

macro_rules! choices {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// A way to compile something, other than the plainest and fastest.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Choice {
            $($(#[$doc])* $name,)*
        }

        impl Choice {
            /// Every one.
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

choices! {
    /// Each lane loads from an address of its own.
    Gather,
    /// The same for one or two bytes, out of the word that holds them.
    WordGather,
    /// Each lane stores to an address of its own.
    Scatter,
    /// Each lane accesses a different element of its own array.
    IndexedLocal,
    /// An access is fast only in planes that lie within one block of a division by a run-time number.
    UnknownDivisor,
    /// Each lane loads several fields at once, and they are transposed.
    RowLoad,
    /// Fields are transposed, and each lane stores several at once.
    RowStore,
    /// Whole vectors are loaded, and shuffled by constants.
    ShuffledLoad,
    /// Lanes are shuffled by constants, and stored as whole vectors.
    ShuffledStore,
    /// Whole vectors are loaded, and lanes pick from them at run time.
    PermutedLoad,
    /// A plane that lies across rows makes one access for each of them.
    AccessByRuns,
    /// A loop's next rounds are loaded ahead, and transposed.
    WindowLoad,
    /// A line of a buffer is stored under a mask.
    MaskedStore,
    /// The same, by reading and blending it, if the launch gives each unit its own element.
    BlendedStore,
    /// The lanes of a 64-bit integer are computed in 32 bits.
    WordLanes,
    /// The lanes of an integer are computed in 16 or 8 bits.
    ShortLanes,
    /// The lines that the next plane will need are fetched ahead.
    Prefetch,
    /// Lanes take turns at an atomic operation.
    SerialAtomic,
    /// An arm runs without a branch around it.
    IdleArm,
    /// A check is made in each round of a loop.
    CheckInLoop,
    /// A check is skipped in launches whose sizes prove it needless.
    ProvedCheck,
    /// Cubes away from the edges have a version of their own.
    Interior,
    /// That version runs several cubes as one.
    MergedCubes,
    /// More values are live than there are registers.
    Spill,
    /// A loop goes on until its last lane is done.
    DivergentLoop,
    /// Lanes that enter a loop at different counts share one counter.
    AlignedRounds,
    /// The last few lanes of a divergent loop finish it one at a time.
    Stragglers,
}
