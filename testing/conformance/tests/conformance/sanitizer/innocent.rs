//! Kernels that come close to a bug and have none. Every test on every device runs on the sanitizer too.

use gridlane::Result;
use gridlane::prelude::*;

use super::sanitizer;

#[derive(Clone, Copy, Debug, PartialEq, DeviceType, Element)]
#[repr(C)]
struct Mixed {
    wide: u32,
    low: u8,
    high: u8,
    rest: u16,
}

#[kernel]
fn field_each(items: &mut [Mixed]) {
    let item = &mut items[CUBE_POS];
    match UNIT_POS {
        0 => item.wide = 1,
        1 => item.low = 2,
        2 => item.high = 3,
        _ => item.rest = 4,
    }
}

#[test]
fn units_may_write_different_fields_of_one_element() -> Result<()> {
    let client = sanitizer();
    let mut items = client.empty(2)?;
    field_each::launch(&client, Grid::new(2, 4), &mut items)?;
    assert_eq!(
        client.read(&items)?,
        [Mixed {
            wide: 1,
            low: 2,
            high: 3,
            rest: 4
        }; 2]
    );
    Ok(())
}

#[kernel]
fn partly_written(out: &mut [u32]) {
    let mut pairs = Shared::<(u32, u32)>::new(4);
    let mut options = Shared::<Option<u32>>::new(4);
    let me = UNIT_POS as u32;
    pairs[UNIT_POS].0 = me;
    if me < 2 {
        options[UNIT_POS] = Some(10 * me);
    } else {
        options[UNIT_POS] = 0u32.checked_sub(1).map(|x| x + 1);
    }
    sync_cube();
    let (first, _) = pairs[3 - UNIT_POS];
    out[UNIT_POS] = first + options[3 - UNIT_POS].unwrap_or(100);
}

#[test]
fn fields_that_are_never_used_need_not_be_written() -> Result<()> {
    let client = sanitizer();
    let mut out = client.empty(4)?;
    partly_written::launch(&client, Grid::new(1, 4), &mut out)?;
    assert_eq!(client.read(&out)?, [103, 102, 11, 0]);
    Ok(())
}

#[kernel]
fn guarded_read(data: &mut [u32], filled: usize) {
    let mut tile = Shared::<u32>::new(4);
    if UNIT_POS < filled {
        tile[UNIT_POS] = data[4];
    }
    sync_cube();
    let other = 3 - UNIT_POS;
    data[UNIT_POS] = if other < filled && tile[other] > 0 {
        tile[other]
    } else {
        1
    };
}

#[test]
fn a_read_under_a_false_condition_is_no_read_and_all_may_read_one_element() -> Result<()> {
    let client = sanitizer();
    let mut data = client.empty(5)?;
    client.write(&mut data.slice(4..)?, &[7])?;
    guarded_read::launch(&client, Grid::new(1, 4), &mut data, 2)?;
    assert_eq!(client.read(&data)?, [1, 1, 7, 7, 7]);
    Ok(())
}
