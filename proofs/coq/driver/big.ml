(* Coq's integers as zarith's. Trusted, with theories/Extract.v: each function means what Coq's does. *)

include Z

let same_index (a : int) b = a = b
let earlier (a : int) b = a < b
let no_later (a : int) b = a <= b

(* In Coq, a count over 0 is 0 and leaves the count. A product that does not fit stops the run. *)
let times_count a b = to_int (mul (of_int a) (of_int b))
let count_quotient a b = if b = 0 then 0 else Stdlib.(a / b)
let count_remainder a b = if b = 0 then a else Stdlib.(a mod b)
let to_count n = to_int (max zero n)
let twice p = add p p
let twice_plus_one p = succ (twice p)

let positive_case odd even is_one p =
  if equal p one then is_one () else (if is_odd p then odd else even) (shift_right p 1)

let sign_case is_zero positive negative n =
  let sign = sign n in
  if sign = 0 then is_zero () else if sign > 0 then positive n else negative (neg n)

let compare_case same less more a b =
  let order = compare a b in
  if order = 0 then same else if order < 0 then less else more

(* In Coq, a / 0 is 0. *)
let floor_div a b = if equal b zero then zero else fdiv a b

let floor_div_rem a b =
  let quotient = floor_div a b in
  (quotient, sub a (mul quotient b))

(* Only [Qred] calls it, with a positive b. *)
let gcd_and_cofactors a b =
  let divisor = gcd a b in
  (divisor, (divexact a divisor, divexact b divisor))

let shifted_left m count = if sign count > 0 then shift_left m (to_int count) else one

(* Also says what was dropped, with all that was dropped before: nothing, or less than, just, or more than a half. *)
let shifted_right nothing less half more m count before =
  if sign count <= 0 || geq count (of_int (numbits m)) then (one, nothing)
  else
    let count = to_int count in
    let below_half = before <> nothing || trailing_zeros m < Stdlib.(count - 1) in
    let dropped =
      match (testbit m Stdlib.(count - 1), below_half) with
      | true, true -> more
      | true, false -> half
      | false, true -> less
      | false, false -> nothing
    in
    (shift_right m count, dropped)
