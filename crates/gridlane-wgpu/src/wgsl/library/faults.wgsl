// One launch's faults. `site` counts checks from 1.
struct Report {
    details: vec4<u32>,
    site: u32,
    claimed: atomic<u32>,
    raised: atomic<u32>,
    cut_short: atomic<u32>,
    cube_and_unit: vec4<u32>,
    values: array<vec2<u32>, 16>,
}

// Once this is set, the unit writes no memory and its values mean nothing.
var<private> faulted: bool;

var<private> fault_site: u32;

var<private> fault_details: vec4<u32>;

fn check(site: u32, holds: bool, a: vec2<u32>, b: vec2<u32>) {
    if !holds & !faulted {
        faulted = true;
        fault_site = site;
        fault_details = vec4(a, b);
    }
}

fn check_index(site: u32, index: u32, len: u32) {
    check(site, index < len, vec2(index, 0u), vec2(len, 0u));
}

fn check_index_u64(site: u32, index: U64, len: U64) {
    check(site, lt_u64(index, len), words(index), words(len));
}

// Tells units that may be waiting for this one.
fn raise_fault() {
    if faulted { atomicStore(&reports[params.report].raised, 1u); }
}

fn notice_raised_faults() {
    faulted |= atomicLoad(&reports[params.report].raised) != 0u;
}

// Says whether this unit's fault is the one that the launch reports.
fn report_fault(cube_and_unit: vec4<u32>) -> bool {
    let is_first = fault_site != 0u && atomicExchange(&reports[params.report].claimed, 1u) == 0u;
    if is_first {
        reports[params.report].site = fault_site;
        reports[params.report].details = fault_details;
        reports[params.report].cube_and_unit = cube_and_unit;
    }
    return is_first;
}

var<workgroup> votes: atomic<u32>;

// Votes use two bits in turn, since a quick unit may cast its next before a slow one reads this.
var<private> vote_bit: u32 = 1u;

fn open_votes(unit: u32) {
    if unit == 0u { atomicStore(&votes, 0u); }
    workgroupBarrier();
}

// A barrier, after which all units of the cube have the same answer.
fn cube_has_faulted() -> bool {
    vote_bit ^= 3u;
    if faulted { atomicOr(&votes, vote_bit); }
    workgroupBarrier();
    return (atomicLoad(&votes) & vote_bit) != 0u;
}

// What one unit read for the whole cube.
var<workgroup> cube_value: vec2<u32>;

// A barrier that shows a browser that a condition is the same in all units.
fn same_in_cube(unit: u32, truth: bool) -> bool {
    if unit == 0u { cube_value.x = u32(truth); }
    return workgroupUniformLoad(&cube_value).x != 0u;
}

// Some drivers give all of a shader's loops one budget of rounds, and end them without a word once
// it is spent. If that has happened, it ends this loop too, after one round. That may leave
// `rounds` as high as 3, since compilers move a round's work forward.
fn report_loops_cut_short() {
    var rounds = 0u;
    loop {
        rounds += 1u;
        if rounds > params.zero + 3u { break; }
    }
    if rounds < 4u { atomicStore(&reports[params.report].cut_short, 1u); }
}
