main:900:1
 1: 1
 2: 100
 2.1: 20
 3: 0
 7: 60 slow:10 ns::fast<a, b>:50
 8: step:300
  1: 100
  2: 99
  3: 0
  5: leaf:100
   1: 100
   !CFGChecksum: 3
  !CFGChecksum: 2
 !CFGChecksum: 1
step:30:10
 1: 10
 2: 4
 5: 10 leaf:10
 !CFGChecksum: 2
