-- The work list is derived from the evidence whenever it is asked for.
DELETE FROM facts WHERE name = 'work_list';
